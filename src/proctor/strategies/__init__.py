"""Ways to use several calls on one problem. They work with any benchmark."""
