# Disjoint sets for the compiled loops. Only a .pxd file can be inlined into several modules.
from buffers cimport Int, IntView

# Follow `leader` from an item to the root of its set, which leads itself, and halve the path on the way.
cdef inline Int find_root(IntView leader, Int item) noexcept nogil:
    while leader[item] != item:
        leader[item] = leader[leader[item]]
        item = leader[item]
    return item
