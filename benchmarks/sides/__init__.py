"""Each library's way of doing the works. A module here imports only its own library."""
