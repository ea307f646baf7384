"""The PACS gateway: studies in by C-STORE or DICOMweb, through the RPCs, and results back."""
