"""`python -m labelquorum`."""

from labelquorum.cli import main

if __name__ == "__main__":
    main()
