"""Times fastbody beside its peers. Run `python -m bench`."""
