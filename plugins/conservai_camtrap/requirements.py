"""The libraries of the camtrap extra."""

REQUIRES = ("torch", "torchvision", "transformers", "timm", "effdet", "safetensors", "av")
INSTALL = 'pip install "conservai-geo[camtrap]"'
