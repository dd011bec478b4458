"""Variable elimination: orders, buckets, and the two engines that run them."""
