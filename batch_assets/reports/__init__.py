"""Status, dry runs, reconciliation and the workbook."""
