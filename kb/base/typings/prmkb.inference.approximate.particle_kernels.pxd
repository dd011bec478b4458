from buffers cimport Bits

cdef double uniform_at(Bits seed, Bits position) noexcept nogil
