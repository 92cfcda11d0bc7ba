"""The local judge: small classifiers that run on this machine, with no key."""
