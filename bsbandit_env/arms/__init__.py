"""Arms: beta-Stacy priors and their posteriors. `bsbandit_env.priors` builds them."""
