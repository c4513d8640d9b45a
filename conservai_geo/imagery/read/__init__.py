"""Reading scenes' files onto a grid."""
