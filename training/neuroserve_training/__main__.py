"""`python -m neuroserve_training`, which is how torchrun starts it."""

from neuroserve_training.cli import main

if __name__ == "__main__":
    main()
