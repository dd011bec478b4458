from buffers cimport Bits

cdef double log_add(double one, double other) noexcept nogil
cdef double uniform_at(Bits seed, Bits position) noexcept nogil
