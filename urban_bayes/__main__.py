"""python -m urban_bayes"""

from urban_bayes.cli import main

if __name__ == "__main__":
    main()
