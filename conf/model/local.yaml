# Any Hugging Face id or folder: model=local model.name=ORG/NAME
engine: auto
