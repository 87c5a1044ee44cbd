from mmtkit.tokenize.cli import main

main()
