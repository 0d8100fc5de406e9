"""The bill formats. Each is read into `BillRow`s."""
