from workbench.messages import plain_exits
from workbench.sweep.entry import main

if __name__ == "__main__":
    with plain_exits():
        main()
