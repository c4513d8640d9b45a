"""Finding scenes: STAC services, static catalogs and folders of files."""
