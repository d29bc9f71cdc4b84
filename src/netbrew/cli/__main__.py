"""How `netbrew up` starts its parts: with its own interpreter, whatever PATH has."""

from netbrew.cli import main

if __name__ == "__main__":
    main()
