"""The optional packages that features need, and how to install them."""

# As in pyproject.toml. Messages name these and not the extra: `pip install '.[tune]'` needs a clone, and
# in the wrong environment `pip install 'erl-engine[tune]'` would fetch whatever has that name on PyPI.
REQUIREMENTS = {
    "atari": ["ale-py>=0.10", "opencv-python-headless>=4.10.0.84"],
    "box2d": ["gymnasium[box2d]"],
    "ioh": ["ioh>=0.3.18"],
    "minari": ["minari[hdf5]>=0.5.3"],
    "mlflow": ["mlflow-skinny>=3.19", "alembic>=1.13", "sqlalchemy>=2"],
    "mujoco": ["gymnasium[mujoco]", "mujoco>=3.2,<4.3"],
    "onnx": ["onnx>=1.17", "onnxruntime>=1.19"],
    "ray": ["ray>=2.52"],
    "tensorboard": ["tensorboard>=2.18"],
    "tune": ["optuna>=5.1"],
    "video": ["imageio-ffmpeg>=0.5", "pygame-ce>=2.5"],
    "wandb": ["wandb>=0.32"],
}


def install_advice(extra: str) -> str:
    """Double quotes work in the shells of Windows too."""
    packages = " ".join(f'"{each}"' for each in REQUIREMENTS[extra])
    return f"To get the extra {extra}, run: pip install {packages}"
