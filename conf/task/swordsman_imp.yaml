# @package _global_
task:
  source: swordsman_imp
  temperature: 0
  max_tokens: 256
  download:
    url: https://raw.githubusercontent.com/sjtu-compling/llm-pragmatics/3dd8f34/data.zip
    sha256: 0fc657f2b51f04d104482a4d07f3cf53ee212b0cdd86f1076e7f5770b6f7f6ce
