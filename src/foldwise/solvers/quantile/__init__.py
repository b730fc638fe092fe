"""Exact quantile regression: minimise sum w rho(y - Xb), with the pinball loss rho(r) = r (tau - [r < 0]).

`coordinates` whitens the columns. `interior` comes close to the optimum and `simplex` finishes on a vertex.
`screening` reduces a tall problem to a small one with the same solution. `fit` puts these steps together.
"""
