"""The report: linked pages, figures and tables that open from the disk, with no network."""
