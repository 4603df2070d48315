workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

stages: [plan, test]

plan:
  stage: plan
  script:
    - rlit --emit-matrix gitlab --shards 2 --require-device -v . > rlit-jobs.yml
  artifacts:
    paths: [rlit-jobs.yml]

gpu-tests:
  stage: test
  trigger:
    strategy: depend
    include:
      - artifact: rlit-jobs.yml
        job: plan
