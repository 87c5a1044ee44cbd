from mmtkit.analysis.cli import main

main()
