from sbnn.cli import main

main()
