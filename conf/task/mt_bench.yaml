# This task has no default judge, since its authors' judge is retired or retiring.
source: mt_bench
