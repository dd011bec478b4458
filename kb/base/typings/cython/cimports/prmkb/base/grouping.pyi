from prmkb.base.grouping import find_root as find_root
