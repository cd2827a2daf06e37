"""What a fit learns of each column, and how the column's cells become features."""
