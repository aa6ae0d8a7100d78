"""The methods that LOTUS is compared with, a file each."""
