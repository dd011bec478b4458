from prmkb.inference.approximate.particle_kernels import uniform_at as uniform_at
