"""Types that every plane shares: contracts, hashes, money, time, coverage, faults and tables."""
