# The default profile, sized for two CPU cores. It changes nothing: its values are the defaults,
# which stand in each notebook's parameters cell.
