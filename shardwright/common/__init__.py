"""Small tools that know nothing of datasets. Every layer may use them."""
