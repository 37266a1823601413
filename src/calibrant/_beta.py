"""Quantiles of the beta distribution."""


def beta_quantile(a: float, b: float, share: float) -> float:
    """The x below which `share` of Beta(a, b) lies."""
    from scipy.special import betaincinv

    return float(betaincinv(a, b, share))
