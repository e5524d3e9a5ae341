"""Making a stochastic classifier deterministic (Cotter, Narasimhan and Gupta, NeurIPS 2019).

A rate is the mean, over a subset, of a row's chance f of some outcome. With m(k) the share of the
subset that has key (or cluster) k:

- No deterministic classifier can match every such rate more closely than
  max over k of m(k) * min(f, 1 - f).
- Thresholding is off by at most E[min(f, 1 - f)], however small the masses are.
- Pairwise-independent draws make the keys' errors uncorrelated, so the variance of the rate is at
  most V = sum over k of (m(k) * sqrt(f (1 - f)))², and by Chebyshev's inequality the error is
  under sqrt(20 V) for 95% of the seeds.
"""
