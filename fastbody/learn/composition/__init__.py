"""The part-to-global network, which tells lean, fat and bone mass."""
