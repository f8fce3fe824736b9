"""`ours` in `active_masks`: where is an instrument, and which tool is it?"""
