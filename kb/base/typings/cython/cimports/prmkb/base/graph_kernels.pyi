from prmkb.base.graph_kernels import find_root as find_root
