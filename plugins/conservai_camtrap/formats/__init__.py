"""Other tools' formats: MegaDetector, SpeciesNet and Camtrap DP."""
