from prmkb.inference.approximate.particles import uniform_at as uniform_at
