from prmkb.base.number_kernels import log_add as log_add
from prmkb.base.number_kernels import uniform_at as uniform_at
