from buffers cimport Int, IntView

cdef Int find_root(IntView leader, Int item) noexcept nogil
