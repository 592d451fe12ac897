"""libamdhip64, by area. Error codes are those of ROCm 7."""
