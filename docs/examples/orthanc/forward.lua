-- Sends a study to the gateway once its MR series have arrived.
local has_new_mr = {}

function OnStoredInstance(instanceId, tags)
  if tags.Modality == 'MR' then
    has_new_mr[tags.StudyInstanceUID] = true
  end
end

function OnStableStudy(studyId, tags)
  if has_new_mr[tags.StudyInstanceUID] then
    has_new_mr[tags.StudyInstanceUID] = nil
    RestApiPost('/modalities/neuroserve/store',
                '{"Resources": ["' .. studyId .. '"], "Synchronous": false}')
  end
end
