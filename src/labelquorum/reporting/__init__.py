"""Tables, plots, the report, spreadsheets and the console."""
