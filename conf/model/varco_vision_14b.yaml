# Sees images, and is trained for Korean.
name: NCSOFT/VARCO-VISION-2.0-14B
max_model_len: 16384
