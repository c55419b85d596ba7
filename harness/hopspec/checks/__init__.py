"""The general checks, which every exchange of every scenario passes through."""
