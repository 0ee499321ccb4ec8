"""Every distribution."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

import torch
from torch import distributions

from ._case import Case, Cases


def _positive() -> Any:
    return torch.rand(3) + 1


def _chances() -> Any:
    return torch.rand(3).softmax(0)


def _normal() -> Any:
    return distributions.Normal(_positive(), _positive())


_ARGUMENTS: Final[dict[str, Callable[[], tuple[Any, ...]]]] = {
    "Bernoulli Categorical ContinuousBernoulli Geometric OneHotCategorical "
    "OneHotCategoricalStraightThrough": lambda: (_chances(),),
    "Chi2 Dirichlet Exponential HalfCauchy HalfNormal Poisson StudentT": lambda: (_positive(),),
    "Beta Cauchy FisherSnedecor Gamma Gumbel InverseGamma Kumaraswamy Laplace LogNormal "
    "LogisticNormal Normal Pareto VonMises Weibull": lambda: (_positive(), _positive()),
    "Binomial Multinomial NegativeBinomial": lambda: (4, _chances()),
    "RelaxedBernoulli RelaxedOneHotCategorical": lambda: (torch.tensor(1.0), _chances()),
    "GeneralizedPareto": lambda: (_positive(), _positive(), _chances()),
    "Uniform": lambda: (_chances(), _positive()),
    "LKJCholesky": lambda: (3, torch.tensor(1.0)),
    "MultivariateNormal": lambda: (_positive(), torch.eye(3)),
    "LowRankMultivariateNormal": lambda: (_positive(), torch.rand(3, 1), _positive()),
    "Wishart": lambda: (torch.tensor(5.0), torch.eye(2)),
    "Independent": lambda: (_normal(), 1),
    "MixtureSameFamily": lambda: (distributions.Categorical(_chances()), _normal()),
    "TransformedDistribution": lambda: (_normal(), [distributions.TanhTransform()]),
}


def _distribution(name: str, arguments: Callable[[], tuple[Any, ...]]) -> Any:
    return getattr(distributions, name)(*arguments())


def _sample(distribution: Any) -> tuple[Any, Any]:
    sample = distribution.sample()
    return sample, distribution.log_prob(sample)


CASES: Final[Cases] = {
    name: Case(partial(_distribution, name, arguments), _sample, f"distributions.{name}")
    for names, arguments in _ARGUMENTS.items()
    for name in names.split()
}
