"""Corrections that narrow the gap between the groups' mean squared errors in a regression.

The paper is Chi, Tian, Gordon and Zhao, "Understanding and Mitigating Accuracy Disparity in
Regression" (ICML 2021). `adversarial` trains its two networks. `linear` fits

    prediction = intercept[cell] + slope[cell] * score + slopes . features

for which every group's mse is a quadratic in the coefficients (`moments`).
"""
