"""AMD's own headers and libraries, which `softwave install` keeps in the user's data folder.

Other packages import only `catalog` and `installed`, which are light enough for every launch.
"""
