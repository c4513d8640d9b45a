# conda env create -f environment.yml
# Every library comes from conda-forge, so that pip adds only this package and replaces nothing.
name: conservai-geo
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - affine>=3.0
  - beautifulsoup4>=4.13
  - dask>=2025.1
  - filelock>=3.13
  - folium>=0.17
  - geopandas>=1.1
  - jinja2>=3.1
  - lazy-loader>=0.4
  - llvmlite>=0.44
  - matplotlib>=3.9
  - numba>=0.61
  - numpy>=2.0
  - odc-geo>=0.4.10
  - pandas>=2.2
  - pillow>=10.1
  - planetary-computer>=1.0
  - psutil>=5.9
  - pydantic>=2.9
  - pyogrio>=0.10
  - pyproj>=3.6
  - pystac>=1.10
  - pystac-client>=0.8
  - python-calamine>=0.3
  - rasterio>=1.4
  - rich>=13.7
  - rioxarray>=0.18
  - scikit-learn>=1.5
  - scipy>=1.13
  - shapely>=2.1
  - stackstac>=0.5.1
  - threadpoolctl>=3.5
  - typer>=0.16
  - urllib3>=2.0
  - xarray>=2025.1
  - zarr>=3.0
  - libgdal-jp2openjpeg # Copernicus Data Space and SAFE products are JPEG 2000
  - libgdal-netcdf
  - pip
  - pip:
      - .
