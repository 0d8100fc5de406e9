"""What a ledger says of the economy's health. Pure: no files, and no clock."""
